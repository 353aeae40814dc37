"""From the fitted model back to voxels, clusters and regions."""
