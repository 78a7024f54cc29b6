"""Where an algorithm runs. Nothing here does any of its maths."""
