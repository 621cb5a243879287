"""Who gets considered: one retriever for each source of candidates."""
