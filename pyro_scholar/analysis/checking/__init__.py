"""Tools that check any model: simulation, predictive checks, posteriors and diagrams."""
