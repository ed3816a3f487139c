"""Prints the token that AWS's own signer makes from static credentials. It reaches no server.

Usage: sign_for_msk.py REGION ACCESS_KEY_ID SECRET_ACCESS_KEY [SESSION_TOKEN]
"""

import sys

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.credentials import CredentialProvider, Credentials


class Static(CredentialProvider):
    def load(self):
        return Credentials(*sys.argv[2:])


print(*MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(sys.argv[1], Static()))
