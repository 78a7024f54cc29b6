"""How each family of algorithms learns from a teacher's steps. `a3c.training.imitation` gathers those steps."""
