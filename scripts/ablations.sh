#!/usr/bin/env bash
# The paper's ablations on `compact`, at one short budget, scored side by side. Running it again resumes.
# SCENES is a directory with train/ and val/ inside, and MASKS a directory of irregular masks.
set -euo pipefail
scenes=${1:?usage: ablations.sh SCENES MASKS [RUNS]}
masks=${2:?usage: ablations.sh SCENES MASKS [RUNS]}
runs=${3:-runs/ablations}

models=()
for change in seed=0 seed=1 network.feature_guidance=false network.multiscale_fusion=false \
    network.mafg_modules=0 network.gradient_map=false loss.gradient_loss=false \
    network.gradient_map=false,loss.gradient_loss=false; do
  name=${change//[.=,]/-}
  OMP_NUM_THREADS=1 pgdg-inpaint train --data "$scenes" --out "$runs/$name" --size 128 --steps 400 \
    --set loss.backbone_share=0.125 --set run.validation_image_count=0 --set "${change%,*}" --set "${change#*,}"
  models+=(--model "$runs/$name")
done
pgdg-inpaint bench --data "$scenes/val" --masks "$masks" --ratio 0.3-0.4 --lpips off --only network "${models[@]}"
