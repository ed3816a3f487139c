SELECT object.*, pg_get_userbyid(owner_oid) AS owner,
  (SELECT coalesce(json_agg(held), '[]') FROM (
     SELECT pg_get_userbyid(nullif(grantee, 0)) AS role, privilege_type AS privilege, bool_or(is_grantable) AS grantable
     FROM aclexplode(acl) WHERE grantee IS DISTINCT FROM owner_oid GROUP BY grantee, privilege_type) held) AS grants
FROM ($query) object
