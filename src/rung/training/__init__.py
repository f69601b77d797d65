"""Training one model. The only importer of Lightning."""
