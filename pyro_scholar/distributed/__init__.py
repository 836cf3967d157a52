"""All that knows of several processes. Each step here has a plain counterpart for one process."""
