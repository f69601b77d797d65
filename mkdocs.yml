site_name: Rung
site_description: Train, compare and ship models whose labels have an order.
copyright: Rung is research software and not a medical device.
use_directory_urls: false  # So that the pages open from a folder, with no server.
strict: true

theme:
  name: material
  font: false  # The site loads nothing from the internet.
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}

plugins:
  - search:
      # A hyphen separates nothing, so that a search for --refer finds the flag, and not "Reference".
      separator: '[\s_,;:!=\[\]()\\"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # The docstrings gain their settings when Rung is imported.
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            members_order: source
            filters: ["!^_", "!^set_.*_request$"]
            show_root_heading: true
            show_bases: false
            show_source: false
            separate_signature: true

nav:
  - Start here: index.md
  - Tutorials:
      - A survey: survey.md
      - Retina photographs: retinopathy.md
      - Essays: essays.md
      - A clinical trial: linear.md
      - Your own PyTorch model: own-model.md
      - A model that you already have: existing-model.md
  - How-to guides:
      - Install: install.md
      - Tables: your-data.md
      - Texts: texts.md
      - Images: images.md
      - Notebooks and scikit-learn: python.md
      - Several raters: raters.md
      - Several targets: targets.md
      - Formulas and odds ratios: formulas.md
      - Screening: screening.md
      - Explaining a grade: explaining.md
      - The report: report.md
      - Studies and clusters: studies.md
      - PyTorch: pytorch.md
      - Your own method or learner: extending.md
      - Large data: large-data.md
      - Deployment: deployment.md
  - Explanation:
      - Why order matters, and what to choose: choosing.md
      - Learners: learners.md
      - From probabilities to a grade: decisions.md
      - Benchmarks: benchmarks.md
      - The papers: reproductions.md
      - Architecture: architecture.md
  - Reference:
      - Commands and flags: reference.md
      - Keys of the results: results.md
      - Python: api.md
      - Methods: methods.md
      - Metrics: metrics.md
      - Files that Rung reads: files.md
      - Files that Rung writes: formats.md
      - The ONNX graph: export.md
      - Example programs: examples.md
