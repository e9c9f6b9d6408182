"""Her hearing and voice for Home Assistant, over the Wyoming protocol."""
