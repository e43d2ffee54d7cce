#!/bin/sh
# gputopo's collector: it prints what this host's kernel and GPU tools say of its hardware, as plain text.
# It writes no file, uses no network and needs no privileges. `gputopo merge`, `check` and `show` read its output.
#
#   ssh HOST sh <collector.sh >HOST.txt
#   sh -s ROOT <collector.sh              takes /sys, /proc and the rest from below ROOT
#
# shellcheck disable=SC2317,SC3045 # `run` calls functions by name; dash, bash and BusyBox all have `ulimit -l`

# limited SECONDS COMMAND...: its output, and then "@exit STATUS" or "@exit hung".
# A process that is stuck in a driver survives SIGKILL. So nothing waits for it, and it holds only a pipe of our own.
limited() {
  {
    sleep "$1" >/dev/null &
    timer=$!
    shift
    {
      "$@" &
      tool=$!
      trap 'kill -9 $tool; exit' TERM
      wait $tool
      printf '\n@exit %s\n\n' $?
      kill -9 $timer
    } &
    if wait $timer; then
      printf '\n@exit hung\n\n'
      kill $!
    fi
  } | sed '/^@exit [0-9a-z]*$/q'
}

# run WITHOUT COMMAND...: a program that has hung once is not waited for again.
run() {
  printf '!without %s\n' "$1"
  shift
  command -v "$1" >/dev/null || return 0
  case $hung in
    *" $1 "*) said='@exit hung' ;;
    *) said=$(limited "$tool_seconds" "$@") ;;
  esac
  case $said in *'@exit hung') hung="$hung $1 " ;; esac
  printf '@run %s\n' "$*"
  printf '%s\n' "$said" | sed '$!s/^/|/'
}

# files WITHOUT READER NAMES FOLDER...: in batches, since one command line has no room for all.
# shellcheck disable=SC2086 # $batch is a list
files() {
  reader=$2 names=$3 batch='' count=0
  printf '!without %s\n!names %s\n' "$1" "$names"
  shift 3
  for folder; do
    [ -d "$folder" ] || continue
    batch="$batch $folder" count=$((count + 1))
    if [ $((count % 250)) = 0 ]; then
      $reader $batch
      batch=''
    fi
  done
  [ -z "$batch" ] || $reader $batch
}

# shellcheck disable=SC2086 # $paths is a list
from_memory() {
  paths=''
  for each; do
    for name in $names; do paths="$paths $each/$name"; done
  done
  $within grep -s '' /dev/null $paths
}

# If the batch hangs, each device is asked alone, so that one cannot cost the answers of the others.
from_devices() {
  said=$(within="limited $read_seconds" from_memory "$@")
  case $#:$said in
    1:*'@exit hung') printf '!stuck %s\n' "$1" ;;
    *'@exit hung') for device; do from_devices "$device"; done ;;
    *) printf '%s\n' "${said%@exit*}" ;;
  esac
}

# binary_files NAME FOLDER...: for the devices whose class `is_wanted`.
binary_files() {
  names=$1
  shift
  printf '!names %s\n' "$names"
  for folder; do
    { [ -r "$folder/$names" ] && read -r class <"$folder/class" && is_wanted "$class"; } || continue
    said=$(limited "$read_seconds" od -An -v -tx1 -N 1024 "$folder/$names")
    # shellcheck disable=SC2086 # splitting drops the spaces
    case $said in
      *'@exit hung') printf '!stuck %s\n' "$folder" ;;
      *'@exit 0') printf '!bytes %s ' "$folder/$names" && printf %s ${said%@exit*} && echo ;;
    esac
  done
}

# long_file THEN_ONLY PATH
long_file() {
  case $2 in /*) path=.$2 ;; *) path=$start/$2 ;; esac
  [ -f "$path" ] && [ -r "$path" ] || return 0
  printf '!without \n!text %s\n!then_only %s\n' "$2" "$1"
  sed 's/^/|/' "$path"
  printf '\n!then_only \n'
}

listings() {
  for folder; do
    for entry in "$folder"/*; do
      if [ -e "$entry" ] || [ -L "$entry" ]; then printf '!entry %s\n' "$entry"; fi
    done
  done
}

links() {
  for path; do
    cd -P "$root/$path" && printf '!link %s %s\n' "$path" "${PWD#"$root"}"
  done
  cd "$root/" || exit
}

# Makes lines that start with "@" of all that, one for each folder, and counts them so that a loss will show.
condense() {
  awk '
    function say(line) { print line; count++ }
    function flush() { if (row != "") say(row); row = key = file = "" }
    function begin(new) { if (new != key || length(row) > 4000 && file == "") { flush(); row = key = new } }
    function safe(text) {
      if (text !~ /[%;\\\t\r]/) return text
      gsub(/%/, "%25", text); gsub(/;/, "%3B", text); gsub(/\\/, "%5C", text)
      gsub(/\t/, "%09", text); gsub(/\r/, "%0D", text)
      return text
    }
    function absolute(path) { return safe(substr(path, 2)) }
    /^\.\// {
      if (!match($0, pattern)) next
      folder = substr($0, 1, RSTART - 1); name = substr($0, RSTART + 1, RLENGTH - 2); value = substr($0, RSTART + RLENGTH)
      if (without != "" && value ~ without) next
      begin("@files " absolute(folder))
      row = row (name == file ? "%0A" : ";" name "=") safe(value); file = name
      next
    }
    /^!entry / {
      path = substr($0, 8); match(path, /\/[^\/]*$/); name = substr(path, RSTART + 1)
      begin("@list " absolute(substr(path, 1, RSTART - 1))); row = row ";" safe(name)
      next
    }
    { flush(); rest = substr($0, length($1) + 2) }
    /^\|/ {
      value = substr($0, 2)
      if (value == "") past_first = 1
      if (past_first && then_only != "" && value !~ then_only) next
      if (without == "" || value !~ without) say("@|" value)
    }
    /^@/ { say($0) }
    /^!without / { without = rest }
    /^!then_only / { then_only = rest; past_first = 0 }
    /^!names / { names = rest; gsub(/ /, "|", rest); pattern = "/(" rest "):" }
    /^!text / { say("@text " safe(rest)) }
    /^!link / { say("@link " absolute($2) ";" safe($3)) }
    /^!bytes / { say("@bytes " absolute($2) ";" $3) }
    /^!stuck / { say("@stuck " absolute(rest) ";" names) }
    /^!done/ { print "%MARK% ends after " count + 0 " lines" }
  '
}

collect() {
%ROWS%
  echo '!done'
}

main() {
  tool_seconds=%TOOL_SECONDS% read_seconds=%READ_SECONDS% hung='' within='' start=$PWD
  LC_ALL=C CDPATH=''
  export LC_ALL
  for program in awk grep od sed sleep; do
    command -v $program >/dev/null || { echo "the collector needs $program, which is not installed" && return 1; }
  done
  cd -P "${1:-/}" || { echo "the collector cannot enter $1" && return 1; }
  root=${PWD%/}
  echo '%MARK% begins'
  collect | condense
}

# The last line starts it all, so that a script that arrives in part does nothing.
{ main "$@" </dev/null 2>/dev/null; }
