#!/usr/bin/env bash
# Usage: ./spark-submit.sh [spark-submit options] COMMAND ...
# Runs a fewlabel command on Spark. All before the command's name goes to spark-submit; the default master is local[*].
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

spark_options=()
while [[ $# -gt 0 && $1 == -* && $1 != -h && $1 != --help && $1 != --version ]]; do
  case $1 in
    --*=* | -v | --verbose | --supervise | --load-spark-defaults) count=1 ;;
    *) count=$(($# > 1 ? 2 : 1)) ;;
  esac
  spark_options+=("${@:1:count}")
  shift "$count"
done

"$root/scripts/setup.sh" spark
python="$root/.venv/bin/python"
if [[ $# -eq 0 || $1 == -* || $1 == show || " $* " == *" --help "* ]]; then
  exec "$python" -m fewlabel "$@"
fi
if [[ -z ${JAVA_HOME:-} ]] && ! command -v java >/dev/null; then
  echo "fewlabel: Spark needs Java 17 or 21, and none was found. Install it, or run .venv/bin/fewlabel without Spark." >&2
  exit 2
fi

export PYSPARK_DRIVER_PYTHON=${PYSPARK_DRIVER_PYTHON:-$python} PYSPARK_PYTHON=${PYSPARK_PYTHON:-$python}
if [[ ${SPARK_SUBMIT_OPTS:-} != *log4j* ]]; then
  logging="file:${root// /%20}/spark_jobs/fewlabel_spark/log4j2.properties"
  export SPARK_SUBMIT_OPTS="${SPARK_SUBMIT_OPTS:-} -Dlog4j2.configurationFile=$logging"
fi
submit="${SPARK_HOME:-$root/.venv}/bin/spark-submit"

# spark-submit merges the program's standard error into its output. This keeps progress and errors apart from the summary.
if [[ -t 2 ]] && (: >/dev/tty) 2>/dev/null; then
  export FEWLABEL_STDERR=/dev/tty
else
  pipes=$(mktemp -d)
  export FEWLABEL_STDERR="$pipes/stderr"
  mkfifo "$FEWLABEL_STDERR"
  cat "$FEWLABEL_STDERR" >&2 &
  exec 3>"$FEWLABEL_STDERR"
  trap 'exec 3>&-; wait; rm -r "$pipes"' EXIT
fi
"$submit" ${spark_options[@]+"${spark_options[@]}"} "$root/spark_jobs/fewlabel_spark/submit.py" "$@" 3>&-
