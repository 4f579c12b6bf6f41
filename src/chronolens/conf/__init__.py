"""The Hydra configuration, shipped inside the package as `chronolens.conf`."""
