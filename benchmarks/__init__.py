"""Speed and memory, as ratios from one sitting: `make benchmark`."""
