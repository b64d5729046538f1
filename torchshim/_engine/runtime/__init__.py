"""Recording calls, and deciding when and how each graph runs. It is the same for every device."""
