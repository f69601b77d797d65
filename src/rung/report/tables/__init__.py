"""Results as tables and sentences, for the terminal, the report and a notebook."""
