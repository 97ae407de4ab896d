"""Raw files become prepared arrays, then index lists for clients, then batches on the device."""
