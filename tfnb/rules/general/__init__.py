"""What is said where no rule knows the fault."""
