"""scikit-learn estimators, one in each module. They are imported on first use."""
