"""Finding, measuring, cropping and comparing faces, for every kind of source."""
