"""How the earlier generations of the evidence network differ. Folders that were saved with them answer as they did."""
