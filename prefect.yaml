# Written by `facemill deploy` from the flows and the settings. Change those, and run it again.
name: facemill
pull:
- prefect.deployments.steps.set_working_directory:
    directory: .
deployments:
- name: default
  entrypoint: flows.build.build_tracklets
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: nightly
  entrypoint: flows.build.build_tracklets
  description: Crawl the names and channels of the settings, and build what is new.
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters:
    sources: []
    crawl: true
  schedules: []
  triggers: []
  concurrency_limit: 1
  paused: false
- name: default
  entrypoint: flows.captures.ingest_captures
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: flows.crawl.crawl_interviews
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: 1
  paused: false
- name: default
  entrypoint: flows.photos.import_photos
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: scheduled
  entrypoint: flows.steward.approve_snapshot
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: 1
  paused: false
- name: daily
  entrypoint: flows.steward.enforce_retention
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: 1
  paused: false
- name: default
  entrypoint: flows.steward.collect_garbage
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: 1
  paused: false
- name: default
  entrypoint: flows.variants.synthesize_variants
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
