# A cluster can depend on any file through `extends` and `baseFile`, and on one that the commit deletes, so both hooks
# always run.
- id: gpugen-check
  name: Check the GPU inventories
  entry: gpugen check
  language: python
  pass_filenames: false
  always_run: true

- id: gpugen-render
  name: Check that the GPU overlays are up to date
  entry: gpugen render --check
  language: python
  pass_filenames: false
  always_run: true
