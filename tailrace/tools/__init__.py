"""Find, install and run the EDA tools, and cache what they build."""
