# SeaweedFS as an S3 server with the bucket `trial`, for cluster.sh.

start_s3() {
  local weed
  if ! weed=$(command -v weed); then
    weed=$downloads/seaweedfs/bin/weed
    if [[ ! -x $weed ]]; then
      need micromamba "--s3 needs SeaweedFS's \`weed\` on PATH, or micromamba to fetch it."
      quietly micromamba create --yes --prefix "$downloads/seaweedfs" --channel conda-forge seaweedfs
    fi
  fi
  share "${aws[@]}"
  mkdir -p "$state/s3"
  daemon s3 "${aws[@]}" "$weed" server -dir="$state/s3" -ip=127.0.0.1 -master.telemetry=false \
    -master.port="$(port 10)" -master.port.grpc="$(port 11)" -master.volumeSizeLimitMB=1024 -volume.max=200 \
    -volume.port="$(port 12)" -volume.port.grpc="$(port 13)" -volume.minFreeSpace=0 \
    -filer.port="$(port 14)" -filer.port.grpc="$(port 15)" -filer.localSocket="$state/filer.sock" \
    -s3 -s3.port="$(port 9)" -s3.port.grpc="$(port 16)" -s3.port.iceberg=0 -s3.localSocket="$state/s3.sock"
}

await_s3() {
  await "http://127.0.0.1:$(port 9)/healthz" ''
  until_ready request -F 'file=@/dev/null' "http://127.0.0.1:$(port 14)/buckets/trial/.made"
  quietly request -X DELETE "http://127.0.0.1:$(port 14)/buckets/trial/.made"
}
