export const HELP = `Shows and changes the limiters and circuits that a service shares.

Usage
  polly-native status [TEXT] [--watch] [--json] [--all]
      What needs attention comes first. TEXT keeps the names that contain it.
      In a terminal, the list ends where the screen does, unless --all is given.
  polly-native isolate NAME
      Holds a circuit open until it is reset.
  polly-native reset NAME [--key K]
      Closes a circuit, or ends a limiter's pause and forgets what was spent.
  polly-native pause NAME 30s [--key K]
      Makes a limiter refuse every call for that long (ms, s, m, h or d).
  polly-native override NAME limit=500 [windowMs=1m] [--key K] [--for 1h]
      Replaces a limiter's settings. For a combined one: tokens.limit=9000.
  polly-native clear NAME [--key K]
      Ends an override.
  polly-native check FILE...
      Checks the file of a PolicyRegistry.

Where the state is            Or in the environment
  --host NAME                 POLLY_HOST             a HostScope's name
  --directory DIR             POLLY_DIRECTORY
  --redis URL                 POLLY_REDIS_URL, or else REDIS_URL
  --prefix P                  POLLY_REDIS_PREFIX     default polly:
  --sentinel NAME             POLLY_REDIS_SENTINEL   URL is then a sentinel's
  --tls-ca FILE               POLLY_REDIS_TLS_CA
  --tls-cert FILE             POLLY_REDIS_TLS_CERT
  --tls-key FILE              POLLY_REDIS_TLS_KEY
  --tls-servername NAME       POLLY_REDIS_TLS_SERVERNAME
                              POLLY_REDIS_TLS_PASSPHRASE
                              POLLY_REDIS_USERNAME, POLLY_REDIS_PASSWORD
                              POLLY_REDIS_SENTINEL_PASSWORD

--json also works with a change. NO_COLOR turns colours off.

Exit codes
  0  Done.
  1  Refused, as for an unknown name, bad settings or a bad file.
  2  The command line is wrong.
  3  Redis did not answer. A change may have been made: look at the status.`;
