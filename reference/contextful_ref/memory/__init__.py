"""Memory: claims that cite their sources, and the entities and edges that they speak of."""
