"""Calls to models: the one endpoint, and the embedders and rerankers that run in process."""
