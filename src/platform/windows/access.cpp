#include "src/platform/windows/access.hpp"

#include <array>

namespace inlay::detail::platform {
namespace {

/// `ask` fills a buffer, and tells how many bytes it needs. Empty if it fails.
template <class Ask>
std::vector<std::byte> bytes_from(const Ask& ask) {
  std::vector<std::byte> bytes(512);
  DWORD needed = 0;
  while (ask(bytes.data(), static_cast<DWORD>(bytes.size()), &needed) == FALSE) {
    if (needed <= bytes.size()) return {};
    bytes.resize(needed);
  }
  return bytes;
}

class User {
 public:
  User() {
    HANDLE token = nullptr;
    if (::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &token) == FALSE) return;
    DWORD size = 0;
    if (::GetTokenInformation(token, TokenUser, facts_.data(), sizeof facts_, &size) != FALSE)
      id_ = reinterpret_cast<const TOKEN_USER*>(facts_.data())->User.Sid;
    ::CloseHandle(token);
  }
  User(const User&) = delete;
  User& operator=(const User&) = delete;

  /// Null if the system does not say.
  PSID id() const { return id_; }

  bool trusts(PSID other) const {
    return (id_ != nullptr && ::EqualSid(other, id_) != FALSE) ||
           ::IsWellKnownSid(other, WinLocalSystemSid) != FALSE ||
           ::IsWellKnownSid(other, WinBuiltinAdministratorsSid) != FALSE;
  }

 private:
  alignas(TOKEN_USER) std::array<std::byte, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> facts_{};
  PSID id_ = nullptr;
};

bool lets_others_write(ACL* list, const User& user) {
  constexpr DWORD changes =
      FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
  for (DWORD i = 0; i < list->AceCount; ++i) {
    void* found = nullptr;
    if (::GetAce(list, i, &found) == FALSE) return true;
    auto* const rule = static_cast<ACCESS_ALLOWED_ACE*>(found);
    if (rule->Header.AceType == ACCESS_DENIED_ACE_TYPE || (rule->Mask & changes) == 0) continue;
    if (rule->Header.AceType != ACCESS_ALLOWED_ACE_TYPE || !user.trusts(&rule->SidStart)) return true;
  }
  return false;
}

}  // namespace

Result<Access> Access::for_user() {
  const User user;
  alignas(DWORD) std::array<std::byte, sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE>
      room{};
  auto* const list = reinterpret_cast<ACL*>(room.data());
  SECURITY_DESCRIPTOR parts{};
  // The last step keeps out the rules of the folder above.
  const bool is_made = user.id() != nullptr && ::InitializeAcl(list, sizeof room, ACL_REVISION) &&
                       ::AddAccessAllowedAceEx(list, ACL_REVISION, OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE,
                                               FILE_ALL_ACCESS, user.id()) &&
                       ::InitializeSecurityDescriptor(&parts, SECURITY_DESCRIPTOR_REVISION) &&
                       ::SetSecurityDescriptorDacl(&parts, TRUE, list, FALSE) &&
                       ::SetSecurityDescriptorControl(&parts, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
  if (!is_made) return windows_error();
  Access access;
  access.descriptor_ = bytes_from([&](void* to, DWORD size, DWORD* needed) {
    *needed = size;
    return ::MakeSelfRelativeSD(&parts, to, needed);
  });
  if (access.descriptor_.empty()) return windows_error();
  return access;
}

Access Access::like(const std::string& path) {
  const std::wstring name = system_path(path);
  Access access;
  access.descriptor_ = bytes_from([&](void* to, DWORD size, DWORD* needed) {
    return ::GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, to, size, needed);
  });
  return access;
}

SECURITY_ATTRIBUTES* Access::attributes() {
  attributes_ = {sizeof attributes_, descriptor_.empty() ? nullptr : descriptor_.data(), FALSE};
  return &attributes_;
}

bool is_protected(HANDLE file) {
  std::vector<std::byte> descriptor = bytes_from([&](void* to, DWORD size, DWORD* needed) {
    return ::GetKernelObjectSecurity(file, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, to, size,
                                     needed);
  });
  PSID owner = nullptr;
  ACL* list = nullptr;
  BOOL has_list = FALSE;
  BOOL is_default = FALSE;
  if (descriptor.empty() || !::GetSecurityDescriptorOwner(descriptor.data(), &owner, &is_default) ||
      !::GetSecurityDescriptorDacl(descriptor.data(), &has_list, &list, &is_default))
    return false;
  // Without a list, anyone may do anything.
  const User user;
  return owner != nullptr && has_list && list != nullptr && user.trusts(owner) &&
         !lets_others_write(list, user);
}

}  // namespace inlay::detail::platform
