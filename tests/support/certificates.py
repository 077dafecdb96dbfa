"""A throwaway certificate authority, and a server's certificate for loopback addresses."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def for_loopback(folder, address="127.0.0.1"):
    """Returns the file of the authority's certificate, and a context for a server at the address."""
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)

    def certificate(name, public_key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("Test authority", name))
        builder = x509.CertificateBuilder(
            issuer, subject, public_key, x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
        )
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
        builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        for each in extension:
            builder = builder.add_extension(each, critical=not isinstance(each, x509.SubjectAlternativeName))
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)

    authority, server = Path(folder, "authority.pem"), Path(folder, "server.pem")
    may_sign = x509.KeyUsage(*[False] * 5, True, True, False, False)
    authority.write_bytes(
        certificate("Test authority", signer.public_key(), [x509.BasicConstraints(True, 0), may_sign])
    )
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    server.write_bytes(certificate("Test server", key.public_key(), [names]) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server)
    return authority, context
