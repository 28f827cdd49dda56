defaults:
  - objective: least_squares # first, so that a dataset can choose another
  - dataset: synthetic
  - optimizer: batch
  - _self_
  - experiment: null # a study from experiment/

seed: 0 # row order and random starts; dataset.seed sets the data
workers: null # runs at a time; null is one on each core. Results do not depend on it

tracking:
  uri: null # null is MLFLOW_TRACKING_URI, or else outputs/mlflow.db
  experiment: gdexp # left as it is, it yields to MLFLOW_EXPERIMENT_NAME and then to a study's name
  tags: {} # MLflow tags for all runs of a sweep, each added as +tracking.tags.KEY=VALUE
  reuse: true # show a finished run of the same config, data and code instead of repeating it
  curve_points: 100 # points of each curve in MLflow; curve.csv has 500 or this many

report:
  write: false # write report.html after the sweep
  accuracy: null # the share of the gap to rank and tune by; null is the finest that one holds
  cost: epochs # rank by epochs, or by seconds
  point: null # new features for the report to predict, such as [1,0.5]
  figures: null # the figures to draw, such as [gap_passes,path]; null is all that suit the sweep
  size: null # of an exported figure in inches, such as [3.3,2.4]; null suits a paper's column
  xscale: null # linear or log. Scales and limits apply to report.figures, or else to gap_passes
  yscale: null # linear or log
  xlim: null # such as [0,50]; null leaves an end open
  ylim: null # such as [1e-10,null]
  order: null # the methods that come first in a legend, such as [mine,sgd]
  labels: {} # what figures and tables call a method, each set as report.labels.NAME=TEXT

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: ${hydra.run.dir}
  help:
    template: |
      gdexp: gradient-descent sweeps that end in a verdict.

        gdexp                                  one run
        gdexp -m optimizer.lr=0.1,0.01,0.001   a sweep; also "geomspace(1e-4,1,20)"
        gdexp dataset=file dataset.path=houses.csv dataset.target=price
        gdexp experiment=learning_rate         a study, with its report
        gdexp ui                               compare the latest sweep in MLflow
        gdexp list                             the sweeps so far
        gdexp show RUN_ID                      a run's verdict, config, θ and command
        gdexp report [SWEEP_DIR ...] [-o FILE] one HTML file
        gdexp export [SWEEP_DIR ...] -o DIR    figures, tables and runs for a paper
        gdexp predict RUN_ID TABLE [-o FILE]   apply a run to new rows
        gdexp reproduce RUN_ID|SWEEP_DIR       run again and compare

      report and export take the report keys below too, as in
        gdexp export -o paper report.figures=gap_passes report.labels.sgd=SGD

      Choose from a group with group=option:

      $APP_CONFIG_GROUPS
      The problems of the test_ studies are options too, such as objective=mgh/beale
      and dataset=generated/noisy. +optimizer=NAME adds a method to a study's own.

      Change a key with key=value:

      $CONFIG
      Your own YAML files in ./conf add options, and those in --config-dir DIR
      can also replace them. --cfg job prints the config, and --hydra-help lists
      Hydra's other flags.
