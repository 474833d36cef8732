# Starts PostgreSQL with the arguments given, after making its folder if there is none.
set -eu

sql() {
  echo "$2" | postgres --single -D "$1" -c exit_on_error=on postgres >/dev/null
}

if [ ! -d "$PGDATA" ]; then
  # Under another name, so that a start that is cut short leaves no half of a database.
  rm -rf "$PGDATA.new"
  initdb --pgdata="$PGDATA.new" --username=hilum --encoding=UTF8 --locale=C --auth=reject --no-instructions
  echo "host all all all scram-sha-256" >"$PGDATA.new/pg_hba.conf"
  sql "$PGDATA.new" "CREATE DATABASE hilum"
  mv "$PGDATA.new" "$PGDATA"
fi

# Kubernetes may open a volume to its group, which PostgreSQL refuses.
chmod 700 "$PGDATA"
# The volume outlives `helm uninstall`, and the Secret does not. So the password is set at every start.
sql "$PGDATA" "ALTER ROLE hilum PASSWORD '$PGPASSWORD'"
exec postgres "$@"
