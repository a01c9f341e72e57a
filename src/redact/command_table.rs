//! The commands that take a password as an argument, and the way in which each takes it.

use PasswordArgument::{AfterUser, Getopt, Joined, Piped, Positional, Separate};

/// One way to give a password to a command. Each string is a space-separated list of options.
pub enum PasswordArgument {
    /// The password is in the same word as its option: `-pPASSWORD`.
    Joined(&'static str),
    /// The password is the next word, or follows an equals sign: `-p PASSWORD`.
    Separate(&'static str),
    /// The password is either joined or separate.
    Getopt(&'static str),
    /// The option's value is a user, this separator and the password: `-u USER:PASSWORD`. Without
    /// options, it is a word of its own that goes on with `@DATABASE`.
    AfterUser(&'static str, u8),
    /// The password is the word at this index among those that are not options.
    Positional(usize),
    /// With one of these options, or always if there are none, the password is piped in by `echo`.
    Piped(&'static str),
}

/// A group of programs that take passwords in the same way.
pub struct Command {
    /// The programs' names. A name of two letters has a space added, to make a trigger of it.
    pub programs: &'static [&'static str],
    /// If there are any, one of these words must come before the password.
    pub subcommands: &'static str,
    pub arguments: &'static [PasswordArgument],
}

/// Builds a [`Command`], so that each fits on a line or two of the table.
const fn command(
    programs: &'static [&'static str],
    subcommands: &'static str,
    arguments: &'static [PasswordArgument],
) -> Command {
    Command {
        programs,
        subcommands,
        arguments,
    }
}

/// Options whose name says what they take, such as `--password`, are found for any command and need
/// no entry. Here they also get the passwords that are plain words.
#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    // Databases and message brokers.
    command(&["mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlcheck", "mysqlshow",
        "mysqlpump", "mysqlbinlog", "mysqlslap", "mysqlsh", "mysql_upgrade", "mariadb",
        "mariadb-dump", "mariadb-admin", "mariadb-check", "mariadb-import"], "", &[Joined("-p")]),
    command(&["mysqladmin", "mariadb-admin"], "password", &[Positional(0)]),
    command(&["mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport",
        "mongostat", "mongotop", "mongofiles", "cqlsh", "cypher-shell", "mycli", "mydumper",
        "myloader", "couchbase-cli", "rabbitmqadmin"], "", &[Getopt("-p"), Separate("--password")]),
    command(&["redis-cli", "redis-benchmark", "valkey-cli", "keydb-cli"], "",
        &[Separate("-a --pass AUTH auth")]),
    command(&["sqlcmd", "osql", "isql", "tsql", "bcp", "mssql-cli", "mosquitto_pub",
        "mosquitto_sub", "ipmitool"], "", &[Getopt("-P")]),
    command(&["clickhouse-client", "influx"], "", &[Separate("--password -password")]),
    command(&["influx"], "setup", &[Separate("-p -t")]),
    command(&["beeline", "hdbsql"], "", &[Separate("-p")]),
    command(&["sqlplus", "sqlldr", "expdp", "impdp"], "", &[AfterUser("", b'/')]),
    command(&["etcdctl"], "", &[AfterUser("--user", b':')]),
    command(&["rabbitmqctl"], "add_user change_password authenticate_user", &[Positional(1)]),
    command(&["mosquitto_passwd"], "-b", &[Positional(2)]),
    // Clouds and registries.
    command(&["docker", "podman", "buildah", "skopeo", "nerdctl", "helm", "oras", "crane",
        "cosign", "az ", "oc ", "cf ", "ibmcloud"], "login",
        &[Getopt("-p"), Separate("--password"), Piped("--password-stdin")]),
    command(&["az "], "sql postgres mysql mariadb", &[Separate("-p")]),
    command(&["podman", "buildah", "skopeo"], "",
        &[AfterUser("--creds --src-creds --dest-creds", b':')]),
    command(&["twine"], "upload", &[Getopt("-p")]),
    command(&["mc "], "alias", &[Positional(4)]),
    // Transfers and remote logins.
    command(&["curl"], "", &[AfterUser("-u -U --user --proxy-user", b':'), Separate("--pass")]),
    command(&["http ", "https ", "xh "], "", &[AfterUser("-a --auth", b':')]),
    command(&["wget", "svn"], "", &[Separate("--password --http-password --ftp-password")]),
    command(&["lftp"], "", &[AfterUser("-u", b',')]),
    command(&["sshpass"], "", &[Getopt("-p")]),
    command(&["plink", "pscp", "psftp", "putty"], "", &[Separate("-pw")]),
    command(&["smbclient", "rpcclient", "smbget", "samba-tool"], "",
        &[AfterUser("-U --user", b'%')]),
    command(&["xfreerdp"], "", &[Joined("/p:")]),
    command(&["rdesktop", "psexec", "ncftpget", "ncftpput"], "", &[Separate("-p")]),
    command(&["snmpwalk", "snmpget"], "", &[Separate("-A -X")]),
    // Archives.
    command(&["zip", "unzip"], "", &[Getopt("-P")]),
    command(&["7z ", "7z.exe", "7za", "7zr", "7zz", "rar", "unrar"], "", &[Joined("-p -hp")]),
    // Keys and certificates.
    command(&["openssl"], "", &[Joined("pass:"), Separate("-k")]),
    command(&["openssl"], "passwd", &[Separate("-1 -5 -6 -apr1")]),
    command(&["keytool", "jarsigner"], "", &[Separate("-storepass -keypass -srcstorepass \
        -deststorepass -srckeypass -destkeypass -new")]),
    command(&["apksigner"], "", &[Joined("pass:")]),
    command(&["signtool"], "", &[Separate("/p")]),
    command(&["ssh-keygen"], "", &[Separate("-N -P")]),
    command(&["gpg", "gpg2"], "", &[Separate("--passphrase"), Piped("--passphrase-fd")]),
    command(&["security"], "add-generic-password add-internet-password", &[Separate("-w")]),
    command(&["security"], "unlock-keychain create-keychain", &[Separate("-p")]),
    command(&["security"], "import", &[Separate("-P")]),
    // Directories and accounts.
    command(&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "ldapcompare",
        "ldapmodrdn", "ldappasswd"], "", &[Getopt("-w")]),
    command(&["ldappasswd", "slappasswd"], "", &[Separate("-s -a")]),
    command(&["htpasswd"], "-b", &[Positional(2)]),
    command(&["htpasswd"], "-nb", &[Positional(1)]),
    command(&["chpasswd", "kinit"], "", &[Piped("")]),
    command(&["sudo"], "-S", &[Piped("")]),
    command(&["passwd"], "--stdin", &[Piped("")]),
    command(&["nmcli"], "", &[Separate("password wifi-sec.psk")]),
    command(&["wpa_passphrase"], "", &[Positional(1)]),
    command(&["net "], "user", &[Positional(1)]),
    command(&["cmdkey"], "", &[Joined("/pass:")]),
    command(&["ConvertTo-SecureString"], "", &[Positional(0)]),
];
