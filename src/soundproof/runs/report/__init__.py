"""One self-contained HTML file about one or two runs."""
