site_name: mindread
site_description: Infer mental distributions from choices, and groups from brain images.
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages also open straight from a folder

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the theme would fetch its fonts from another host
  palette:
    primary: white
    accent: blue
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

extra_css:
  - stylesheets/manual.css

extra:
  generator: false

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - pymdownx.superfences

hooks:
  - docs/hooks.py
  - docs/reference/build.py
exclude_docs: |
  *.py
  __pycache__

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            show_root_full_path: false
            show_bases: false
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            docstring_section_style: list
            separate_signature: true
            show_signature_annotations: true
            line_length: 88
            extensions: [docs/reference/build.py]

nav:
  - index.md
  - install.md
  - terms.md
  - Choices and estimates:
      - A worked study: choices-study.md
      - choices.md
      - estimates.md
      - designs.md
      - live.md
      - Reading the report: choices-report.md
  - Brain images:
      - A worked study: brain-study.md
      - brain.md
      - surfaces.md
      - Reading the report: brain-report.md
      - New people: new-people.md
      - arrays.md
      - Coming from other tools: coming-from.md
  - Files and computers:
      - tables.md
      - images.md
      - outputs.md
      - Clusters and interruptions: clusters.md
  - Reference:
      - reference/commands.md
      - reference/choices.md
      - reference/brain.md
      - reference/figures.md
      - reference/general.md
      - choices-reference.md
      - brain-reference.md
  - Methods:
      - observer.md
      - percepts.md
      - classifier.md
      - Cross-validation: cross-validation.md
  - Accuracy and speed:
      - Checks of the observer: validation-choices.md
      - Checks of the classifier: validation-classifier.md
      - Checks of maps and studies: validation-brain.md
      - speed.md
      - speed-brain.md
  - The project:
      - Changelog: changelog.md
      - architecture.md
