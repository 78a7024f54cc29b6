"""`best.pt`. A score belongs to the weights that earned it, played as they will be used."""
