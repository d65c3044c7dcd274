"""The methods that need only sweeps over the labels, and the table of all methods."""
