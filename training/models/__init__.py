"""Face models as torch modules, behind one interface."""
