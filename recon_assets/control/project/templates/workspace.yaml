load_from:
  - python_module:
      module_name: recon_assets.definitions
      location_name: recon
