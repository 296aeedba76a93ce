#!/usr/bin/env bash
# Trains `scenes` with the base preset on one GPU, then `faces` from it. Running it again resumes.
# SCENES and FACES are datasets as for --data. Further options go to both runs.
set -euo pipefail
usage="usage: [MINUTES=24] [RUNS=runs] train_bundled.sh SCENES FACES [OPTION...]"
scenes=${1:?$usage}
faces=${2:?$usage}
minutes=${MINUTES:-24}
runs=${RUNS:-runs}
shared_options=(--preset base --set run.compile=true "${@:3}")

scale_minutes() { awk "BEGIN { print $minutes * $1 }"; }

pgdg-inpaint train --data "$scenes" --out "$runs/scenes" --minutes "$(scale_minutes 0.875)" "${shared_options[@]}"
pgdg-inpaint train --data "$faces" --out "$runs/faces" --minutes "$(scale_minutes 0.125)" --from "$runs/scenes" \
  --masks mixed-face --set derived_from=celeba-hq "${shared_options[@]}"
