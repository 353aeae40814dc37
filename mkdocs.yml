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

extra:
  generator: false

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.highlight
  - pymdownx.superfences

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

nav:
  - Choices and estimates:
      - choices.md
      - estimates.md
  - Brain images:
      - brain.md
      - surfaces.md
      - coming-from.md
  - Files and computers:
      - tables.md
      - images.md
      - outputs.md
      - clusters.md
  - Reference:
      - choices-reference.md
      - brain-reference.md
  - Methods:
      - observer.md
      - classifier.md
  - Accuracy and speed:
      - validation-choices.md
      - validation-classifier.md
      - validation-brain.md
      - speed.md
  - The project:
      - architecture.md
