"""Export the greedy policy as one C99 file. It is written from the tables that describe a model to the kernels."""
