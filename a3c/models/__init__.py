"""Networks, action distributions and normalisation."""
