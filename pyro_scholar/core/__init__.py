"""What every layer shares: the recipe, the objective, sites, arguments and writing files."""
