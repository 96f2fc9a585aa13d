"""Faults in the data that a model is given."""

#: How the versions of Keras say that a batch has the wrong shape.
SHAPE_ERRORS = (
    r"Invalid input shape|is incompatible with the layer|expected (min_)?ndim=|Kernel shape must have the same length",
    r"as_list\(\) is not defined|unknown rank|Cannot take the length of shape|Matrix size-incompatible",
    r"Dimensions must be equal|must be [\d]-dimensional|Input to reshape is a tensor|Cannot convert '\(",
)
