"""Evidence: signed bundles, their archive and its verification, reports and exports."""
