"""Everything that turns rows into probabilities, behind one contract."""
