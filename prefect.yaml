# Written by `facemill deploy` from the flows and the settings. Change those, and run it again.
name: facemill
pull:
- prefect.deployments.steps.set_working_directory:
    directory: .
deployments:
- name: default
  entrypoint: facemill.flows.build.build_tracklets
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
  entrypoint: facemill.flows.build.build_tracklets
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
  entrypoint: facemill.flows.crawl.crawl_interviews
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
  entrypoint: facemill.flows.photos.import_photos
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
  entrypoint: facemill.flows.variants.synthesize_variants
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
  entrypoint: facemill.flows.captures.ingest_captures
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
  entrypoint: facemill.flows.steward.approve_snapshot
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
  entrypoint: facemill.flows.steward.enforce_retention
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
  entrypoint: facemill.flows.steward.collect_garbage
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
  entrypoint: facemill.flows.trigger.start_training
  tags:
  - cpu
  work_pool:
    name: facemill-cpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers:
  - expect:
    - facemill.snapshot.approved
    parameters:
      dataset: '{{ event.payload.dataset }}'
      snapshot: '{{ event.payload.snapshot }}'
  concurrency_limit: 1
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_contrastive
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_finetune
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_defface
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_diu
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_msida
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
- name: default
  entrypoint: facemill.flows.train.train_spectral_study
  tags:
  - gpu
  work_pool:
    name: facemill-gpu
    job_variables:
      working_dir: .
  parameters: {}
  schedules: []
  triggers: []
  concurrency_limit: null
  paused: false
