"""The protocols, which say how clients' data is split, how a run is scored and when it stops."""
