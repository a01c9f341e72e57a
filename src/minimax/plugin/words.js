// The settings card's text in DSH's two languages. `$1` and `$2` are placeholders.

const ENGLISH = {
  about: "Unofficial. Uses your own MiniMax Code sign-in and points, under MiniMax's terms.",
  points: "Points",
  spent: "$1 used of $2",
  lapse: "First expiry: $1",
  account: "Account",
  signedIn: "Signed in",
  signedOut: "Not signed in",
  cn: "China",
  en: "Global",
  validUntil: "Token valid until $1",
  renewalOn: "Renews itself $1 minutes ahead. MiniMax Code need not be running.",
  renewing: "Renewing…",
  paused: "Renewal is paused. The next try is after $1.",
  noRefreshToken: "No refresh token: sign in again in MiniMax Code.",
  checkin: "Daily check-in ($1)",
  day: "Day $1",
  claim: "Claim $1 points",
  claimed: "Claimed today",
  nothingToClaim: "Nothing to claim",
  models: "Models: $1 of $2 enabled",
  builtIn: "This is the built-in list. $1",
  reload: "Reload",
  output: "$1 context, $2 output",
  images: "Images",
  auto: "Auto ($1)",
  on: "on",
  off: "off",
  context: "Context",
  largest: "Use the largest context by default. It uses more points.",
  unsaved: "Unsaved changes",
  discard: "Discard",
  save: "Save",
  saved: "Saved",
};

/** @type {typeof ENGLISH} */
const CHINESE = {
  about: "非官方功能。使用你自己的 MiniMax Code 登录和积分，受 MiniMax 条款约束。",
  points: "积分",
  spent: "共 $2，已用 $1",
  lapse: "最早到期：$1",
  account: "账号",
  signedIn: "已登录",
  signedOut: "未登录",
  cn: "中国",
  en: "国际",
  validUntil: "令牌有效期至 $1",
  renewalOn: "提前 $1 分钟自行续期，MiniMax Code 不必运行。",
  renewing: "续期中…",
  paused: "续期已暂停，$1 之后再试。",
  noRefreshToken: "没有刷新令牌：请重新登录 MiniMax Code。",
  checkin: "每日签到（$1）",
  day: "第 $1 天",
  claim: "领取 $1 积分",
  claimed: "今天已领取",
  nothingToClaim: "暂无可领积分",
  models: "模型：共 $2 个，启用 $1 个",
  builtIn: "当前为内置列表。$1",
  reload: "重新读取",
  output: "上下文 $1，输出 $2",
  images: "图片",
  auto: "自动（$1）",
  on: "开",
  off: "关",
  context: "上下文",
  largest: "默认使用最大上下文（消耗更多积分）",
  unsaved: "修改尚未保存",
  discard: "撤销",
  save: "保存",
  saved: "已保存",
};

/**
 * Returns a message in the page's language, with its placeholders filled in.
 * @type {(key: keyof typeof ENGLISH, ...values: (string | number)[]) => string}
 */
export function say(key, ...values) {
  const language = document.documentElement.lang || navigator.language;
  const words = language.startsWith("zh") ? CHINESE : ENGLISH;
  return words[key].replace(/\$(\d)/g, (_, position) => String(values[position - 1]));
}
