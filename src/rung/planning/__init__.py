"""From what the user asked for to a Plan, with every default."""
