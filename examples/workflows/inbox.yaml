# Waits for a file, and then works on it with a step that fails the first time.
#   ballast run examples/workflows/inbox.yaml
# and, in another terminal:
#   echo hello > examples/workflows/inbox.txt
version: 1
name: inbox
tasks:
  - name: arrived
    waitFor: inbox.txt
    timeout: 10m
  - name: shout
    needs: [arrived]
    retries: 2
    run: test $BALLAST_ATTEMPT -gt 1 && tr a-z A-Z < inbox.txt
  - name: tidy
    needs: [shout]
    run: [rm, inbox.txt]
