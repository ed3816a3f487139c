# shellcheck shell=bash
# Java, and class paths from Maven.

java_prepare() {
  PATH=$CACHE/java/bin:$PATH
  ensure "Java 17 or later" java_is_usable default-jre-headless "$CACHE/java" 'openjdk>=17'
}

# maven_jars NAME [ADVICE]
#
# Prints the folder with the jars that NAME-jars.pom.xml lists. It takes its name only when it is
# whole: downloads are interrupted, and stacks share the cache.
maven_jars() {
  local pom=$HERE/$1-jars.pom.xml jars draft
  jars=$CACHE/$1-$(sha256sum "$pom" | cut -c1-12)
  if [[ ! -d $jars ]]; then
    ensure Maven maven_is_usable maven "$CACHE/java" 'maven openjdk>=17' "${@:2}"
    say "Fetching jars into $jars"
    mkdir -p "$CACHE"
    draft=$(mktemp -d "$jars.XXXXXX")
    # Java would take the account's home, which need not be HOME, or exist.
    mvn --batch-mode --file "$pom" dependency:copy-dependencies -Dmaven.repo.local="${HOME:-$CACHE}/.m2/repository" \
      -DincludeScope=runtime -DoutputDirectory="$draft/jars" >"$draft/maven.log" 2>&1 ||
      die_with_log "Maven could not fetch what $pom lists" "$draft/maven.log"
    mv -T "$draft/jars" "$jars" 2>/dev/null || [[ -d $jars ]]
    rm -rf "$draft"
  fi
  echo "$jars"
}

java_is_usable() {
  have java && [[ $(java -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

maven_is_usable() {
  have mvn
}
