"""The data and the models that a device was working on when it failed."""

from __future__ import annotations

from tfnb.notebook.models import Feed, is_model
from tfnb.notebook.values import Value
from tfnb.rules.context import Context


def failing_feeds(context: Context) -> list[Feed]:
    """Likeliest first. Keras validates by calling `evaluate`, which the graph's traceback shows."""
    validates = context.says(r"in evaluate\b|__inference_test_function")
    feeds = [feed for feed in context.feeds if context.is_failing(feed.call)]
    return sorted(feeds, key=lambda feed: feed.is_validation != validates)


def failing_models(context: Context) -> list[Value]:
    """Those that the failing call feeds, or else uses in a function that it runs."""
    calls = (call for call in context.program.calls if any(map(context.is_failing, (call, *call.callers()))))
    fed = [feed.model.value for feed in failing_feeds(context)]
    return list(dict.fromkeys(fed or (value for call in calls for value in call.inputs if is_model(value))))
